site_name: headrace
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/site.py]
exclude_docs: |
  *.py
  __pycache__/
  performance.json
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
