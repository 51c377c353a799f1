"""Values, specs, blocks, errors and threads: what every other layer stands on."""
