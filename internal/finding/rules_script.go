package finding

func scriptRules() Family { return Family{"A task's scripts and files", nil} }
