"""The analyses that rest on an instrument, for the treatment or for the mediator."""
