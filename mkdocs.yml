site_name: integrand
site_description: Evidences, posterior expectations and predictive densities, with checked errors
strict: true
# The built site then opens from the disk, with no server.
use_directory_urls: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Write a model: models.md
      - Fit, and read a result: results.md
      - Plot: plots.md
      - Test hypotheses: hypotheses.md
      - Check the prior: prior-sensitivity.md
      - Save results: saving.md
      - Use the command line: command-line.md
      - Fit slow likelihoods: slow-likelihoods.md
      - Integrate out latent variables: latent-variables.md
      - Run the classical methods: classical-methods.md
      - Choose a method: choosing-a-method.md
  - Other libraries:
      - NumPyro: numpyro.md
      - PyMC: pymc.md
      - Bambi: bambi.md
      - dynesty and nautilus: nested-samplers.md
      - Constants, refusals and ArviZ: other-libraries.md
  - How far to trust the error: trust.md
  - Benchmarks: benchmarks/README.md
  - API reference: reference.md
  - Architecture: architecture.md

# The hook joins these into one page.
exclude_docs: |
  benchmarks/*.md
  !benchmarks/README.md
hooks:
  - scripts/join_benchmarks.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 90
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
