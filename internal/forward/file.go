package forward

import "musterdns.io/muster/internal/userfile"

func readFile(path string, limit int64) ([]byte, error) { return userfile.ReadText(path, limit) }
