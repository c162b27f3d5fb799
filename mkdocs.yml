# `tox -e docs` builds the manual in site/, and `tox -e docs -- serve` shows it in a browser.
site_name: nas-harness
site_description: A benchmark harness for neural architecture search
strict: true

nav:
  - Home: index.md
  - Tutorials:
      - Compare a proxy: tutorials/compare-a-proxy.md
      - Compare a search method: tutorials/compare-a-search-method.md
      - Check a paper: tutorials/check-a-paper.md
      - Get a model: tutorials/get-a-model.md
  - How-to guides:
      - Add a proxy, ranker, space or rule: guides/proxy.md
      - Add a search method: guides/optimizer.md
      - Work in a notebook: guides/notebook.md
      - Judge your own scores: guides/scores.md
      - Score your own model: guides/model.md
      - Use your own ground truth: guides/truth.md
      - Use your own images: guides/images.md
      - Choose what to train next: guides/suggest.md
      - Discover a proxy: discover.md
      - Resume, reuse and scale up runs: running.md
      - Compare two runs: comparing.md
  - Reference:
      - Commands: reference/commands.md
      - Python API: reference/python.md
      - Public interface: interface.md
      - Suites: suites.md
      - Selection: selection.md
      - Search: search.md
      - Training: training.md
      - Ranking methods: methods.md
      - Search methods: search-methods.md
      - Search spaces: spaces.md
      - Data: data.md
      - Statistics: statistics.md
      - Table columns: columns.md
      - Output files: outputs.md
  - Glossary: glossary.md
  - Results:
      - Findings: results.md
      - The papers' tables: papers.md
      - Reference report: repository/reports/cpu/report.md
      - Performance: performance.md
  - Changelog: repository/CHANGELOG.md
  - Contributing:
      - How to contribute: contributing.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site loads nothing from another host.
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    primary: blue grey
    accent: blue
extra_css: [style.css]

hooks:
  - tools/manual/command_reference.py
  - tools/manual/repository_files.py
watch: [harness, CHANGELOG.md]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # The source is only read, so the build needs no torch.
            docstring_section_style: list
            heading_level: 3
            line_length: 80
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - def_list
  - md_in_html
  - pymdownx.escapeall  # As on GitHub, a backslash escapes any punctuation.
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors
