# What bench/recipes.py needs to make the data sets, and nothing else does.
name: pgdisk-recipes
channels:
  - conda-forge
dependencies:
  - python=3.12
  - huggingface_hub
  - numpy
  - onnxruntime
  - py-opencv
  - pytorch-cpu
  - safetensors
  - sentence-transformers
  - tokenizers <1
