# What bench/recipes.py needs to make the data sets, and nothing else does.
name: pgdisk-recipes
channels:
  - conda-forge
dependencies:
  - python=3.14 # onnxruntime has no build for 3.15
  - huggingface_hub
  - numpy
  - py-opencv
  - pytorch-cpu
  - safetensors
  - sentence-transformers
  - tokenizers
  - pip
  - pip:
      - onnxruntime
