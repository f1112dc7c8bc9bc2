site_name: pymediate
site_description: Causal mediation analysis on statsmodels formula fits
strict: true
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css:
  - style.css
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            heading_level: 3
            inherited_members: true
            members_order: source
            filters: ["!^_"]
            separate_signature: true
            show_signature_annotations: true
            signature_crossrefs: true
            docstring_section_style: list
nav:
  - Getting started: index.md
  - Choosing a method: choosing.md
  - mediate():
      - mediate.md
      - several-mediators.md
      - chains.md
      - ratio-scales.md
      - decompositions.md
      - sensitivity.md
      - follow-up.md
  - Models:
      - likelihood-models.md
      - two-part.md
      - hazards.md
      - quantile.md
      - gam.md
      - multilevel.md
  - Other analyses:
      - designs.md
      - instruments.md
      - attribution.md
      - mmm.md
      - regts.md
  - Coming from R:
      - migration.md
      - r-formulas.md
      - replay.md
      - r-bridge.md
      - differences-from-r.md
  - Reference:
      - api.md
      - api-results.md
      - methods.md
      - speed.md
      - calibration.md
      - large-jobs.md
      - pairs.md
      - architecture.md
      - development.md
