# Late 2022. TensorFlow 2.8 declares no caps but breaks on newer protobuf and numpy.
python: "3.9"
as_of: 2022-12-01
pip: [tensorflow-cpu, protobuf<3.21, numpy<1.24]
