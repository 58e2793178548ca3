package status

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/config"
)

// The ways to lose data that lie in the components around an input, which the
// input itself cannot see.

func (p pipeline) losses() (f findings) {
	inputs := p.inputs()
	if len(inputs) == 0 {
		return f
	}
	type place struct{ cache, key string }
	users := map[place]string{}
	for _, in := range inputs {
		parsed, err := parse(in, config.Spec())
		if err != nil {
			continue // reported with the input
		}
		cache, _ := parsed.FieldString("checkpoint_cache")
		key, _ := parsed.FieldString("checkpoint_key")
		if first, taken := users[place{cache, key}]; taken {
			f.problem(fmt.Errorf("%s and %s both use key %q of cache %q, so each skips changes of the other: give each its own checkpoint_key", first, in.Path, key, cache))
			continue
		}
		users[place{cache, key}] = in.Path
		if err := p.checkCache(cache, key, nil); err != nil {
			f.problem(fmt.Errorf("the checkpoint of %s is not safe: %w", in.Path, err))
		}
		if lease, _ := parsed.FieldDuration("lease"); lease > 0 && p.cache(cache) != nil && p.cache(cache).Name == "multilevel" {
			f.Warnings = append(f.Warnings, fmt.Sprintf("The multilevel cache %q reads the lease of %s from its first level. Unless every instance shares that level, two can work at once: name the shared cache in checkpoint_cache", cache, in.Path))
		}
	}
	for _, c := range p {
		switch {
		case c.ComponentType == "buffer" && c.Name != "none":
			f.problem(fmt.Errorf("the buffer %s acknowledges messages before the output has them, so a crash loses them and their order is not kept: remove the buffer", c.Name))
		case c.ComponentType == "output" && c.Name == "drop_on":
			f.Warnings = append(f.Warnings, fmt.Sprintf("The output drop_on at %s drops the messages that fail, and the checkpoint moves past them", c.Path))
		case c.ComponentType == "output" && c.Name == "fallback" && p.fallsBackToDrop(c):
			f.Warnings = append(f.Warnings, fmt.Sprintf("The fallback at %s drops the messages that fail, and the checkpoint moves past them", c.Path))
		}
	}
	return f
}

func (p pipeline) fallsBackToDrop(fallback *service.WalkedComponent) bool {
	return slices.ContainsFunc(p, func(c *service.WalkedComponent) bool {
		child, _ := filepath.Match(fallback.Path+".fallback.[0-9]", c.Path)
		return child && c.Name == "drop"
	})
}

// forgetsError says that a cache does not keep what is written to it.
type forgetsError struct{ error }

// checkCache says why a cache may not hold a key at the next start. above lists
// the multilevel caches that lead to it.
func (p pipeline) checkCache(label, key string, above []string) error {
	c := p.cache(label)
	if c == nil {
		return nil // reported with the input
	}
	const (
		result = "and a start without a checkpoint skips the changes made meanwhile"
		cure   = "use a file, redis or mongodb cache"
	)
	switch c.Name {
	case "noop":
		return forgetsError{fmt.Errorf("the noop cache %q stores nothing, %s: %s", label, result, cure)}
	case "memory", "lru", "ttlru":
		return forgetsError{fmt.Errorf("the %s cache %q is empty after a restart, %s: %s", c.Name, label, result, cure)}
	case "multilevel":
		return p.checkLevels(c, key, above)
	}
	var fields struct {
		Directory string `yaml:"directory"`
		TTL       string `yaml:"default_ttl"`
	}
	if err := decode(c, &fields); err != nil {
		return err
	}
	if ttl, _ := time.ParseDuration(fields.TTL); ttl > 0 {
		return forgetsError{fmt.Errorf("cache %q expires it after %v without a write, %s: remove default_ttl", label, ttl, result)}
	}
	if c.Name == "file" {
		if err := checkFolder(filepath.Dir(filepath.Join(fields.Directory, key))); err != nil {
			return fmt.Errorf("the file cache %q cannot write it: %w", label, err)
		}
	}
	return nil
}

// checkLevels needs one level to keep the key, and all to take a write.
func (p pipeline) checkLevels(multilevel *service.WalkedComponent, key string, above []string) error {
	if slices.Contains(above, multilevel.Label) {
		return fmt.Errorf("the multilevel cache %q is a level of itself", multilevel.Label)
	}
	var levels []string
	if err := decode(multilevel, &levels); err != nil {
		return err
	}
	var forgets []error
	for _, level := range levels {
		if err := p.checkCache(level, key, append(slices.Clip(above), multilevel.Label)); errors.As(err, new(forgetsError)) {
			forgets = append(forgets, err)
		} else if err != nil {
			return err
		}
	}
	if len(levels) == 0 || len(forgets) < len(levels) {
		return nil
	}
	return forgetsError{fmt.Errorf("no level of the multilevel cache %q keeps it: %w", multilevel.Label, forgets[len(forgets)-1])}
}

func checkFolder(folder string) error {
	info, err := os.Stat(folder)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("the folder %q does not exist: create it, or correct directory", folder)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%q is not a folder: correct directory", folder)
	}
	if err := checkWritable(folder); err != nil {
		return fmt.Errorf("this user may not write to the folder %q: %w", folder, err)
	}
	return nil
}
