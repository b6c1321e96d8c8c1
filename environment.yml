# From the root of the checkout: conda env create -f environment.yml
name: lpakit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - accelerate>=1.10.1,<2
  - anywidget>=0.9.21,<1
  - filelock>=3.15.4
  - huggingface_hub>=1.5,<3
  - ipykernel>=6.17.1
  - ipywidgets>=8.1,<9
  - jinja2>=3.1,<4
  - jupyter_client>=7.4.9,<9
  - jupyterlab>=4.3,<5
  - mistune>=3,<4
  - nbclient>=0.10
  - nbconvert-core>=7.16,<8
  - numpy>=2,<3
  - openpyxl>=3.1,<4
  - pandas>=2.2.2,<4
  - papermill>=2.6,<3
  - peft>=0.18,!=0.21.*,<1
  - plotly>=6,<8
  - pooch>=1.8,<2
  - psutil>=5.9.5
  - pyarrow>=17
  - pytorch>=2.9,<3
  - safetensors>=0.8,<1
  - scipy>=1.15,<2
  - submitit>=1.5.2,<2
  - tqdm>=4.66,<5
  - transformers>=5.17,<6
  - pip
  - pip:
      - --editable .
