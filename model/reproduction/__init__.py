"""Reproductions of Khazoum et al. (2025) and of Aulet, Konuk and Cantlon, and the benchmark on public human data."""
