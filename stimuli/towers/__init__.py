"""The family of block towers."""
