"""Labelled pictures of people: reading public data sets, cropping them for a target, and writing our own."""
