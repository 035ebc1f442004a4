load_from:
  - python_module: lymph_assets.definitions
