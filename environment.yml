# Everything that make demo, test, lint and bench use. scripts/with-tools installs it.
name: pgdisk
channels:
  - conda-forge
dependencies:
  # The server
  - postgresql=18
  - pgvector
  # Building
  - gcc=16
  - gxx=16
  - make
  - pkg-config
  - libhwy
  - liburing
  # Tests; clang is for the sanitizers and libFuzzer
  - catch2=3
  - clangxx=22
  - compiler-rt=22
  - python=3.14 # onnxruntime has no build for 3.15
  - numpy
  - psutil
  - psycopg
  - pytest
  # The demo and the benchmark
  - h5py
  - matplotlib-base
  - scikit-image
  # Linters
  - clang-tools=22
  - mypy
  - ruff
  - shellcheck
  # The client libraries that test/server tries
  - pip
  - pip:
      - django
      - langchain-postgres
      - llama-index-vector-stores-postgres
      - pgvector
      - sqlalchemy
      # and what they embed text with
      - huggingface_hub
      - onnxruntime
      - tokenizers>=1
