"""Models of block towers: the stability network, linear probes, raw pixels and noisy physics."""
