package importer

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/drover/drover/api"
)

// readJavaOptions leaves out those with which Java would not start on a node.
func readJavaOptions(from *field, pool *api.Pool) {
	for option := range strings.FieldsSeq(from.text()) {
		name, _, _ := strings.Cut(option, "=")
		switch size, isHeap := strings.CutPrefix(option, "-Xmx"); {
		case isHeap:
			pool.Heap = heapOf(size)
		case strings.HasPrefix(option, "-Xms"):
			from.part(name).note(Dropped, "the pool's heap sets the size of the heap")
		case !strings.HasPrefix(option, "-"):
			from.change("words that are not options were left out")
		case looksSecret(option) || strings.HasPrefix(option, "-javaagent") || strings.Contains(option, "/"):
			from.part(regexp.MustCompile(`^(-XX:)?[^:=]*`).FindString(option)).note(Dropped, "it may hold a secret, or name a file of the image")
		case regexp.MustCompile(`^-XX:.*(CMS|ConcMarkSweep|ParNew|PermSize|GCLogFile|PrintGC\w+(Stamps|Time))`).MatchString(name):
			from.part(name).note(Dropped, "Java 17, which Kafka 4 needs, no longer has this option")
		default:
			pool.JVMOptions = append(pool.JVMOptions, option)
		}
	}
}

// heapOf rounds one of Java's sizes up to whole mebibytes. What is no size is left to the checks.
func heapOf(size string) string {
	size = strings.ToUpper(size)
	digits := strings.TrimRight(size, "KMG")
	number, err := strconv.Atoi(digits)
	switch unit := size[len(digits):]; {
	case err != nil:
		return size
	case unit == "":
		return strconv.Itoa((number-1)>>20+1) + "Mi"
	case unit == "K":
		return strconv.Itoa((number-1)>>10+1) + "Mi"
	default:
		return size + "i"
	}
}
