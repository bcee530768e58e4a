# Real crashes and hangs, with the commit between two releases that fixed or caused each; model-labelled.
# A stack is what crashbisect saw with a released wheel, unless a comment says otherwise. Arguments, and the frames of
# the C and C++ libraries, the interpreter and the script, are left out.

- report: google/tensorstore#30
  from: v0.1.19
  to: v0.1.20
  fix: fe7aae44a
  message: "double free or corruption (fasttop)"
  stack: &token
    - tensorstore::internal_oauth2::GceAuthProvider::RetrieveServiceAccountInfo in _tensorstore.so
    - tensorstore::internal_oauth2::GceAuthProvider::Refresh in _tensorstore.so
    - tensorstore::internal_oauth2::GceAuthProvider::GetToken in _tensorstore.so
    - tensorstore::internal_oauth2::AuthProvider::GetAuthHeader in _tensorstore.so
    - tensorstore::GcsKeyValueStore::GetAuthHeader in _tensorstore.so
    - tensorstore::WriteTask::operator() in _tensorstore.so
    - tensorstore::internal::RetryWithBackoff in _tensorstore.so
    - tensorstore::GcsKeyValueStore::RetryRequestWithBackoff in _tensorstore.so

- report: jax-ml/jax#25671
  from: jax-v0.4.38
  to: jax-v0.5.0
  fix: f2f552c108
  message: "Check failed: on_device_shape().has_layout()"
  stack:
    - xla::PjRtBuffer::layout in xla_extension.so
    - xla::IsZeroCopyableCpuBuffer in xla_extension.so
    - xla::PyHostValue::CopyToHostAsync in xla_extension.so
    - xla::PyArray::CopySingleDeviceArrayToHostAsync in xla_extension.so
    - nanobind::detail::func_create in xla_extension.so
    - nanobind::detail::nb_func_vectorcall_simple in xla_extension.so
    - _value in jax/_src/array.py
    - wrapper in jax/_src/profiler.py
    - shard_sharded_device_array_slow_path in jax/_src/array.py
    - _array_shard_arg in jax/_src/array.py
    - _token_shard_arg in jax/_src/array.py
    - shard_args in jax/_src/interpreters/pxla.py
    - wrapper in jax/_src/profiler.py
    - _batched_device_put_impl in jax/_src/dispatch.py
    - process_primitive in jax/_src/core.py
    - bind_with_trace in jax/_src/core.py
    - bind in jax/_src/core.py
    - device_put in jax/_src/api.py
    - get_token_input in jax/_src/dispatch.py
    - <listcomp> in jax/_src/interpreters/pxla.py
    - _add_tokens_to_inputs in jax/_src/interpreters/pxla.py
    - __call__ in jax/_src/interpreters/pxla.py
    - wrapper in jax/_src/profiler.py
    - _pjit_call_impl_python in jax/_src/pjit.py
    - _python_pjit_helper in jax/_src/pjit.py
    - cache_miss in jax/_src/pjit.py
    - reraise_with_filtered_traceback in jax/_src/traceback_util.py

- report: h5py/h5py#2064
  from: 3.6.0
  to: 3.7.0
  fix: d3980d39
  threads:
    - - blas_thread_server in libopenblas64_p.so
    - - __pyx_pw_4h5py_8_objects_9FastRLock_9__enter__ in _objects.so
      - __Pyx_PyObject_CallNoArg in _objects.so
      - __pyx_pw_4h5py_8_objects_9with_phil_1wrapper in _objects.so
    - - __get__ in python3.9/functools.py
      - _is_empty in h5py/_hl/dataset.py
      - __get__ in python3.9/functools.py
      - size in h5py/_hl/dataset.py
    - - __get__ in python3.9/functools.py
      - _fast_read_ok in h5py/_hl/dataset.py
      - __get__ in python3.9/functools.py
      - __getitem__ in h5py/_hl/dataset.py
    - - _wait_for_tstate_lock in python3.9/threading.py
      - join in python3.9/threading.py

- report: numpy/numpy#24023
  from: v1.25.0
  to: v1.25.1
  fix: 6ad7715fff
  stack:
    - array_ufunc in _multiarray_umath.so

- report: numpy/numpy#28190
  from: v2.2.3
  to: v2.2.4
  fix: 2966a6d745
  stack:
    - PyArray_GetCastingImpl in _multiarray_umath.so
    - PyArray_GetCastInfo in _multiarray_umath.so
    - void_to_void_resolve_descriptors in _multiarray_umath.so
    - _get_cast_safety_from_castingimpl in _multiarray_umath.so
    - PyArray_CanCastArrayTo in _multiarray_umath.so
    - PyArray_FromArray in _multiarray_umath.so
    - PyArray_FromAny_int in _multiarray_umath.so
    - PyArray_CheckFromAny in _multiarray_umath.so
    - PyArray_SearchSorted in _multiarray_umath.so
    - array_searchsorted in _multiarray_umath.so
    - dispatcher_vectorcall in _multiarray_umath.so
    - _wrapfunc in numpy/_core/fromnumeric.py
    - searchsorted in numpy/_core/fromnumeric.py

# The first frame of the trace in the report.
- report: numpy/numpy#28197
  from: v2.2.2
  to: v2.2.3
  fix: cec8fbfbb8ad
  stack:
    - PyArray_Repeat in _multiarray_umath.so

- report: numpy/numpy#30092
  from: v2.4.1
  to: v2.4.2
  fix: b7be329895e3
  threads: &blas
    - - blas_thread_init in libscipy_openblas64_.so
      - exec_blas_async in libscipy_openblas64_.so
      - dgetrf_parallel in libscipy_openblas64_.so
      - dgetrf_parallel in libscipy_openblas64_.so
      - dgetrf_parallel in libscipy_openblas64_.so
      - dgetrf_parallel in libscipy_openblas64_.so
      - scipy_dgetrf_64_ in libscipy_openblas64_.so
      - det in _umath_linalg.so
      - generic_wrapped_legacy_loop in _multiarray_umath.so
      - PyUFunc_GeneralizedFunctionInternal in _multiarray_umath.so
      - ufunc_generic_fastcall in _multiarray_umath.so
      - dispatcher_vectorcall in _multiarray_umath.so
      - det in numpy/linalg/_linalg.py

- report: apache/arrow#41306
  from: apache-arrow-16.1.0
  to: apache-arrow-17.0.0
  fix: 281122c018
  stack:
    - arrow::internal::TransferBitmap in libarrow.so
    - arrow::internal::CopyBitmap in libarrow.so
    - arrow::compute::internal::BinaryToBinaryCastExec in libarrow.so
    - arrow::compute::detail::ScalarExecutor::Execute in libarrow.so
    - arrow::compute::detail::FunctionExecutorImpl::Execute in libarrow.so
    - arrow::compute::ExecuteInternal in libarrow.so
    - arrow::compute::Function::Execute in libarrow.so
    - arrow::compute::internal::CastMetaFunction::ExecuteImpl in libarrow.so
    - arrow::compute::MetaFunction::Execute in libarrow.so
    - __pyx_pw_7pyarrow_8_compute_8Function_7call in _compute.so
    - __Pyx_PyObject_Call in _compute.so
    - __pyx_pw_7pyarrow_8_compute_11call_function in _compute.so
    - __pyx_pw_7pyarrow_3lib_5Array_7cast in lib.so
    - cast in pyarrow/compute.py

- report: apache/arrow#ARROW-12568
  from: apache-arrow-4.0.0
  to: apache-arrow-4.0.1
  fix: 63954cb2d8
  stack:
    - arrow::compute::internal::CastListExec in libarrow.so
    - arrow::compute::detail::ScalarExecutor::Execute in libarrow.so
    - arrow::compute::Function::Execute in libarrow.so
    - arrow::compute::internal::CastMetaFunction::ExecuteImpl in libarrow.so
    - arrow::compute::MetaFunction::Execute in libarrow.so
    - __pyx_pf_7pyarrow_8_compute_8Function_6call in _compute.so
    - __pyx_pw_7pyarrow_8_compute_8Function_7call in _compute.so
    - __pyx_pw_7pyarrow_8_compute_7call_function in _compute.so
    - __pyx_pw_7pyarrow_3lib_5Array_7cast in lib.so
    - cast in pyarrow/compute.py

# The first frames of the trace in the report.
- report: apache/arrow#39332
  from: apache-arrow-15.0.0
  to: apache-arrow-15.0.1
  fix: 881eec5142
  stack:
    - arrow::compute::ExecBatchBuilder::AppendSelected in libarrow.so
    - arrow::compute::ExecBatchBuilder::AppendSelected in libarrow.so
    - arrow::acero::JoinResultMaterialize::Append in ?

# Part of a trace in the report.
- report: apache/arrow#39582
  from: apache-arrow-15.0.1
  to: apache-arrow-15.0.2
  fix: 6921d54cf2
  threads:
    - - arrow::acero::JoinProbeProcessor::OnNextBatch in libarrow_acero.so
      - arrow::acero::SwissJoin::ProbeSingleBatch in libarrow_acero.so
      - arrow::acero::HashJoinNode::OnProbeSideBatch in libarrow_acero.so
      - arrow::acero::HashJoinNode::InputReceived in libarrow_acero.so
      - arrow::acero::HashJoinNode::OutputBatchCallback in libarrow_acero.so

- report: scipy/scipy#22183
  from: v1.15.1
  to: v1.15.2
  fix: 94a07f9cb1
  stack:
    - __pyx_pw_5scipy_7cluster_10_hierarchy_13cophenetic_distances in _hierarchy.so
    - cophenet in scipy/cluster/hierarchy.py

# This is only the probable fix.
- report: pola-rs/polars#21450
  from: py-1.23.0
  to: py-1.24.0
  fix: c37e48293010
  message: "called `Option::unwrap()` on a `None` value"
  stack:
    - collect in polars/lazyframe/frame.py

- report: google/tensorstore#30
  from: v0.1.14
  to: v0.1.15
  cause: 8df16a675
  message: "double free or corruption (fasttop)"
  stack: *token

- report: numpy/numpy#30092
  from: v2.3.1
  to: v2.3.2
  cause: f78821f6a708
  threads: *blas
