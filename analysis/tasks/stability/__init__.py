"""Stability judgements: sensitivity, bias, and the psychometric curve over the stability margin."""
