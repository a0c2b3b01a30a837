package finding

func inspectRules() Family { return Family{"Inside the images", nil} }
