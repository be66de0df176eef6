package fakehetzner

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A record is what all resources have.
type record struct {
	id      int64
	name    string
	labels  map[string]string
	created time.Time
	// busy counts the chains of actions that lock it.
	busy int
}

func (r *record) base() *record { return r }

func (r *record) with(fields object) object {
	maps.Copy(fields, object{"id": r.id, "name": r.name, "labels": r.labels, "created": stamp(r.created)})
	return fields
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

type resource interface {
	base() *record
	json() object
}

type table[T resource] map[int64]T

func (t table[T]) sorted() []T {
	return slices.SortedFunc(maps.Values(t), func(a, b T) int { return cmp.Compare(a.base().id, b.base().id) })
}

// naming is the part that all requests to create share.
type naming struct {
	Name   string
	Labels map[string]string
}

const word = `[a-zA-Z0-9]([a-zA-Z0-9._-]{0,61}[a-zA-Z0-9])?`

var (
	labelForm  = regexp.MustCompile(`^` + word + `=(` + word + `)?$`)
	hostForm   = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]{0,61}[a-zA-Z0-9])?$`)
	volumeForm = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}[a-zA-Z0-9]$`)
	nameForm   = regexp.MustCompile(`^\S.{0,127}$`)
)

// refuses says why the table cannot take a resource of that name, or returns nil.
func (t table[T]) refuses(asked naming, form *regexp.Regexp) *reply {
	if !form.MatchString(asked.Name) {
		return new(invalid("name", "is not a valid name"))
	}
	for name, value := range asked.Labels {
		if !labelForm.MatchString(name + "=" + value) {
			return new(invalid("labels", "%s=%s is not a valid label", name, value))
		}
	}
	for _, other := range t {
		if other.base().name == asked.Name {
			return new(refuse(http.StatusConflict, "uniqueness_error", "name is already used"))
		}
	}
	return nil
}

func (f *Fake) newRecord(asked naming) record {
	f.lastID++
	labels := map[string]string{}
	maps.Copy(labels, asked.Labels)
	return record{id: f.lastID, name: asked.Name, labels: labels, created: time.Now()}
}

func pathID(request *http.Request) int64 {
	id, _ := strconv.ParseInt(request.PathValue("id"), 10, 64)
	return id
}

func getter[T resource](all table[T], field string) handler {
	return func(request *http.Request) reply {
		if it, exists := all[pathID(request)]; exists {
			return found(object{field: it.json()})
		}
		return notFound()
	}
}

// unlocked gives a handler the resource in the path, unless an action is running on it.
func unlocked[T resource](all table[T], handle func(T, *http.Request) reply) handler {
	return func(request *http.Request) reply {
		switch it, exists := all[pathID(request)]; {
		case !exists:
			return notFound()
		case it.base().busy > 0:
			return locked()
		default:
			return handle(it, request)
		}
	}
}

func lister[T resource](f *Fake, all table[T], field string) handler {
	return func(request *http.Request) reply {
		var shown []object
		for _, it := range all.sorted() {
			if time.Since(it.base().created) >= f.settings.Lag && selects(request.URL.Query().Get("label_selector"), it.base().labels) {
				shown = append(shown, it.json())
			}
		}
		return page(request, field, shown, "name", "fingerprint")
	}
}

// selects knows the forms k=v, k==v, k!=v, k and !k, joined by commas.
func selects(selector string, labels map[string]string) bool {
	for term := range strings.SplitSeq(selector, ",") {
		name, want, compares := strings.Cut(strings.Replace(strings.TrimSpace(term), "==", "=", 1), "=")
		value, has := labels[strings.Trim(name, "!")]
		if holds := has && (!compares || value == want); name != "" && holds == strings.Contains(name, "!") {
			return false
		}
	}
	return true
}

// page filters by the query's values for the given fields, and answers with one page.
func page(request *http.Request, field string, all []object, filters ...string) reply {
	query := request.URL.Query()
	all = slices.DeleteFunc(append([]object{}, all...), func(it object) bool {
		return slices.ContainsFunc(filters, func(filter string) bool {
			value, _ := it[filter].(string)
			return query.Has(filter) && !slices.Contains(query[filter], value)
		})
	})
	number, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("per_page"))
	number, size = max(number, 1), min(cmp.Or(max(size, 0), 25), 50)
	last := max(1, (len(all)+size-1)/size)
	pages := object{"page": number, "per_page": size, "previous_page": nil, "next_page": nil, "last_page": last, "total_entries": len(all)}
	if number > 1 {
		pages["previous_page"] = number - 1
	}
	if number < last {
		pages["next_page"] = number + 1
	}
	return found(object{field: all[min((number-1)*size, len(all)):min(number*size, len(all))], "meta": object{"pagination": pages}})
}
