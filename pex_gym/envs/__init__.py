"""Gymnasium and PettingZoo environments. Each phase has one array-based core; the facades add no dynamics."""
