"""Response tables on disk, each with a JSON sidecar that records its provenance."""
