"""Sphinx's settings for `make site`."""

project = html_title = "lpakit"
extensions = ["myst_nb", "sphinx-mathjax-offline"]
myst_enable_extensions = ["dollarmath", "html_image"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
nb_execution_mode = "off"  # tools/site.py has run the lessons
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = ["draw.js", "site.js"]
html_show_copyright = html_copy_source = False
