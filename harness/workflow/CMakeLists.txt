harness_folder(workflow USES stages)
