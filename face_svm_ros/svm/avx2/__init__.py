"""Holds the AVX2 build of `loops` on x86-64."""
