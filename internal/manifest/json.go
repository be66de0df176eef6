package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// isJSON reports whether the text is one or more JSON objects. JSON gets a reader of its own
// because the YAML parser refuses some of it, such as surrogate pairs, and holds every token of
// it in memory at once.
func isJSON(text []byte) bool {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// A jsonReader builds trees from text that isJSON.
type jsonReader struct {
	*builder
	decoder *json.Decoder
	cursor  *cursor
}

// readJSON returns the documents. It fails only at a limit.
func readJSON(b *builder, f *file, text []byte) ([]*node, error) {
	reader := jsonReader{builder: b, decoder: json.NewDecoder(bytes.NewReader(text)), cursor: newCursor(f, text)}
	reader.decoder.UseNumber()
	var documents []*node
	for reader.decoder.More() {
		document, err := reader.read()
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (r *jsonReader) next() (json.Token, place, error) {
	text := r.cursor.text
	at := r.cursor.advance(len(text) - len(bytes.TrimLeft(text[r.decoder.InputOffset():], " \t\r\n,:")))
	token, err := r.decoder.Token()
	return token, at, err
}

func (r *jsonReader) read() (*node, error) {
	token, at, err := r.next()
	switch {
	case err != nil:
		return nil, err
	case token == nil:
		return r.begin(shapeNull, "", at)
	case token == json.Delim('{'):
		return r.collection(shapeMap, at, r.member)
	case token == json.Delim('['):
		return r.collection(shapeList, at, r.item)
	default:
		return r.begin(shapeScalar, fmt.Sprint(token), at)
	}
}

func (r *jsonReader) collection(s shape, at place, readEntry func(*node) error) (*node, error) {
	n, err := r.begin(s, "", at)
	for err == nil && r.decoder.More() {
		err = readEntry(n)
	}
	if err == nil {
		_, _, err = r.next()
	}
	return n, err
}

func (r *jsonReader) member(object *node) error {
	token, at, err := r.next()
	if err != nil {
		return err
	}
	key := fmt.Sprint(token)
	value, err := r.child(key, r.read)
	if err != nil {
		return err
	}
	return r.put(object, entry{key: key, at: at, value: value})
}

func (r *jsonReader) item(list *node) error {
	value, err := r.child(strconv.Itoa(len(list.entries)), r.read)
	if err == nil {
		list.add(entry{at: value.at, value: value})
	}
	return err
}
