"""Models of mental rotation: the three-module network (volume, symbolic code, agent), and in-plane alignment."""
