"""The reference job: a classifier of matter power spectra, trained in any of four frameworks."""
