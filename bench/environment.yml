# What bench/recipes.py needs to make the data sets, and nothing else does.
name: pgdisk-recipes
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy
  - py-opencv
  - pytorch-cpu
  - sentence-transformers
