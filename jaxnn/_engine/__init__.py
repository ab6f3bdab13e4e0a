"""All tuning: faster routes to what the rest defines, and the running of populations."""
