# Python 3.8 has TensorFlow 2.2 to 2.13. The early ones declare no caps but break on newer protobuf and numpy.
python: "3.8"
as_of: 2025-09-01
pip:
  - tensorflow
  - protobuf<3.21; python_version < "3.9"
  - numpy<1.24; python_version < "3.9"
