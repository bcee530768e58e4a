harness_folder(plan USES env trial)
