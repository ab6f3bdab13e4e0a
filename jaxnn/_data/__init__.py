"""The one data path: reading, scaling, splitting and padding."""
