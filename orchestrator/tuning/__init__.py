"""Advises on settings for `benchgrid tune`: finds the bottleneck, and forecasts the sweep with other values."""
