package finding

func trialRules() Family { return Family{"Trials", nil} }
