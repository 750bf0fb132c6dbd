"""Phase 1 searchers and phase 2 region growers."""
