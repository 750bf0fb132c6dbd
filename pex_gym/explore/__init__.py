"""A local page on which to turn a failure over by hand."""
