package export

import "testing"

func TestWithoutKeys(t *testing.T) {
	unwanted := func(paths ...[]string) keySet {
		set := keySet{}
		for _, path := range paths {
			set.add(path...)
		}
		return set
	}
	bad := unwanted([]string{"gym", "tasks", "bad"})
	for _, c := range []struct {
		name, document string
		unwanted       keySet
		want           string
	}{
		{"nothing", "# mine\n[gym]  # too\n", unwanted(), "# mine\n[gym]  # too\n"},
		{
			"tables and their comments",
			"# top\n\n# why\n[gym.tasks.bad.environment]\ncpus = 2\n\n# kept\n[gym.tasks.good]\na = 1\n[gym.tasks.'bad'.verifier]\nb = [\n1]\n",
			bad, "# top\n\n# kept\n[gym.tasks.good]\na = 1\n",
		},
		{"dotted keys", "[gym]\r\ntasks.bad.a = 1\r\ntasks.\"bad.2\".a = 1\r\n", bad, "[gym]\r\ntasks.\"bad.2\".a = 1\r\n"},
		{
			"an array of tables", "[[tasks]]\nname = 'a'\n[[tasks]]\nname = 'b'\n[tasks.more]\nx = 1\n[[tasks]]\nname = 'c'",
			unwanted([]string{"tasks", "1"}), "[[tasks]]\nname = 'a'\n[[tasks]]\nname = 'c'",
		},
		{"an inline table", "gym = {tasks = {bad = {a = 1}, good = {a = 2}}}", bad, "[gym]\n[gym.tasks]\n[gym.tasks.good]\na = 2\n"},
		{"an inline array", "tasks = [{name = 'a'}, {name = 'b'}]", unwanted([]string{"tasks", "0"}), "[[tasks]]\nname = 'b'\n"},
	} {
		if got, err := withoutKeys([]byte(c.document), c.unwanted); err != nil || string(got) != c.want {
			t.Errorf("%s: got %q, %v", c.name, got, err)
		}
	}
}
