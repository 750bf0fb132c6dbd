"""The body model, its pose prior, and which of its poses are possible."""
