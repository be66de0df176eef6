package snapshot

import (
	"encoding/json"
	"strconv"
)

// A cell is one value of a row. Those that JSON could not tell from others are wrapped in an object.
type cell struct{ value any }

type wrapped struct {
	Bytes *[]byte  `json:"bytes,omitempty"`
	Real  *float64 `json:"real,omitempty"`
}

func (c cell) MarshalJSON() ([]byte, error) {
	switch value := c.value.(type) {
	case []byte:
		value = append([]byte{}, value...) // Nil would be written as null.
		return json.Marshal(wrapped{Bytes: &value})
	case float64:
		return json.Marshal(wrapped{Real: &value})
	default:
		return json.Marshal(value)
	}
}

func (c *cell) UnmarshalJSON(data []byte) (err error) {
	switch data[0] {
	case '{':
		var inner wrapped
		if err = json.Unmarshal(data, &inner); inner.Bytes != nil {
			c.value = *inner.Bytes
		} else if inner.Real != nil {
			c.value = *inner.Real
		}
	case '"', 't', 'f', 'n':
		err = json.Unmarshal(data, &c.value)
	default:
		c.value, err = strconv.ParseInt(string(data), 10, 64)
	}
	return err
}

func valuesOf(row []cell) []any {
	values := make([]any, len(row))
	for i, c := range row {
		values[i] = c.value
	}
	return values
}
