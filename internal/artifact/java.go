package artifact

// JavaVersion and temurinBuild name one release. A change to it restarts the members that have it.
const (
	JavaVersion  = "21.0.10"
	temurinBuild = "7"
)

// Java says how the Java that runs members is obtained.
func Java() Package {
	const archive = "jdk-{version}%2B" + temurinBuild + "/OpenJDK21U-jre_{arch}_{os}_hotspot_{version}_" + temurinBuild + ".tar.gz"
	return Package{
		Name:          "java",
		Program:       "bin/java",
		Folder:        &Folder{Mark: "bin/java", Keep: []string{"bin", "conf", "lib"}},
		Accessory:     true,
		LocalJava:     17,
		VersionArgs:   []string{"--version"},
		VersionPrefix: "openjdk ",
		Known:         []string{JavaVersion},
		Release: &Release{
			Base:           "https://github.com/adoptium/temurin21-binaries/releases/download",
			MirrorVariable: "DROVER_JAVA_MIRROR",
			Archive:        archive,
			Sums:           archive + ".sha256.txt",
			Arches:         map[string]string{"amd64": "x64", "arm64": "aarch64"},
		},
		Conda: &Conda{
			Name: "openjdk",
			// The rest of its dependencies are for graphics, sound and printing.
			Libraries: []string{"libgcc", "libstdcxx", "libzlib"},
			Keep:      []string{"bin/java", "lib"},
			Drop:      []string{"lib/jvm/jmods", "lib/jvm/include", "lib/jvm/man", "lib/jvm/lib/src.zip"},
		},
	}
}
