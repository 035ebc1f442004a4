"""An example plugin for lymph-assets."""
