"""One-call fitting: raw tables in, a calibrated model out."""
