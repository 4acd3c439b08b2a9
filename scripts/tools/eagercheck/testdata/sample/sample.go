package sample

import (
	"cmp"
	"errors"
	"os"
)

func eager() error { return cmp.Or(os.Chdir("a"), os.Remove("b")) }

func fallback(err error) error { return cmp.Or(err, errors.New("no reason")) }

func text() string { return cmp.Or(os.Getenv("A"), os.Getenv("B")) }
