package motoproxy

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"
)

// A node is an XML element. None is changed once made, so versions share their parts.
type node struct {
	XMLName  xml.Name
	Text     string  `xml:",chardata"`
	Children []*node `xml:",any"`
}

func parse(from io.Reader) (*node, error) {
	root := new(node)
	return root, xml.NewDecoder(from).Decode(root)
}

func leaf(name, text string) *node { return &node{XMLName: xml.Name{Local: name}, Text: text} }

func branch(name string, children ...*node) *node {
	return &node{XMLName: xml.Name{Local: name}, Children: children}
}

// all follows a path such as tagSet/item/key. A nil node has nothing.
func (n *node) all(path string) (found []*node) {
	if n == nil {
		return nil
	}
	name, rest, deeper := strings.Cut(path, "/")
	for _, child := range n.Children {
		switch {
		case child.XMLName.Local != name:
		case deeper:
			found = append(found, child.all(rest)...)
		default:
			found = append(found, child)
		}
	}
	return found
}

func (n *node) texts(path string) (found []string) {
	for _, each := range n.all(path) {
		found = append(found, each.Text)
	}
	return found
}

func (n *node) get(path string) string { return append(n.texts(path), "")[0] }

// with returns a copy with these children in place of their namesakes. An empty one only removes.
func (n *node) with(children ...*node) *node {
	kept := slices.Clone(n.Children)
	for _, child := range children {
		kept = slices.DeleteFunc(kept, func(old *node) bool { return old.XMLName.Local == child.XMLName.Local })
		if child.Text != "" || len(child.Children) > 0 {
			kept = append(kept, child)
		}
	}
	return branch(n.XMLName.Local, kept...)
}

func (n *node) String() string {
	var out strings.Builder
	n.write(&out)
	return out.String()
}

func (n *node) write(out *strings.Builder) {
	out.WriteString("<" + n.XMLName.Local + ">")
	for _, child := range n.Children {
		child.write(out)
	}
	if len(n.Children) == 0 {
		_ = xml.EscapeText(out, []byte(n.Text))
	}
	out.WriteString("</" + n.XMLName.Local + ">")
}
