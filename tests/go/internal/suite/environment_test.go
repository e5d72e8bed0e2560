package suite

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnExistingClusterMustBeNamed(t *testing.T) {
	folder := t.TempDir()
	full := filepath.Join(folder, "full")
	empty := filepath.Join(folder, "empty")
	Must(t, os.WriteFile(full, []byte("kind: Config"), 0o600))
	Must(t, os.WriteFile(empty, nil, 0o600))

	cases := []struct {
		useExisting, kubeconfig string
		isAllowed               bool
	}{
		{"", "", true},
		{"true", full, true},
		{"true", "", false},
		{"TRUE", "", false},
		{"true", empty, false},
		{"true", folder, false},
		{"true", filepath.Join(folder, "missing"), false},
	}
	for _, c := range cases {
		t.Setenv("USE_EXISTING_CLUSTER", c.useExisting)
		t.Setenv("KUBECONFIG", c.kubeconfig)

		if err := checkTarget(); (err == nil) != c.isAllowed {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
