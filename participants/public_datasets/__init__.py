"""Published data sets that models are benchmarked on. They are downloaded, not bundled."""
