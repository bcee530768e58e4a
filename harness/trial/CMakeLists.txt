harness_folder(trial USES inspect)
