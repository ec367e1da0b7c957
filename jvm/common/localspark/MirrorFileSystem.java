package localspark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.BufferedOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.URI;
import java.util.EnumSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CommonPathCapabilities;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileAlreadyExistsException;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options;
import org.apache.hadoop.fs.ParentNotDirectoryException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/**
 * {@code abfss://} and {@code abfs://} over the daemon's local API. Names, pins, the overlay and the write policy are
 * all the daemon's, so nothing that a cell does to this JVM can get round them.
 */
public class MirrorFileSystem extends FileSystem {
  static final String DELTA_LOG = "_delta_log";

  /** What Azure's own driver reports, so that files split into the same tasks as on Fabric. */
  private static final long BLOCK_SIZE = 256L << 20;

  /** Small enough for a task that has a file open in each of hundreds of partitions. */
  private static final int WRITE_BUFFER = 256 << 10;

  private URI uri;
  private Path workingDirectory;

  /** Hadoop makes file systems by reflection. */
  public MirrorFileSystem() {}

  @Override
  public void initialize(URI name, Configuration conf) throws IOException {
    super.initialize(name, conf);
    setConf(conf);
    workingDirectory = new Path(name.getScheme(), name.getAuthority(), "/");
    uri = workingDirectory.toUri();
  }

  @Override
  public String getScheme() {
    return uri == null ? "abfss" : uri.getScheme();
  }

  @Override
  public URI getUri() {
    return uri;
  }

  @Override
  public Path getWorkingDirectory() {
    return workingDirectory;
  }

  @Override
  public void setWorkingDirectory(Path directory) {
    workingDirectory = absolute(directory);
  }

  /** Any instance serves any workspace, since one file has many spellings. */
  @Override
  protected void checkPath(Path path) {}

  /**
   * Delta keys its snapshots, and through them Spark's cached data, by the qualified path of the log. Giving that one
   * spelling lets a write by any name reach the caches of every other.
   */
  @Override
  public Path makeQualified(Path path) {
    Path absolute = absolute(path);
    return absolute.getName().equals(DELTA_LOG) ? canonical(absolute) : absolute;
  }

  static Path canonical(Path path) {
    try {
      JsonNode resolved = Connection.find("resolve", "path", path.toString());
      return resolved == null ? path : new Path(resolved.path("url").asText());
    } catch (IOException failure) {
      throw Scala.raise(failure);
    }
  }

  private Path absolute(Path path) {
    return path.makeQualified(uri, workingDirectory);
  }

  private String url(Path path) {
    return absolute(path).toString();
  }

  static IOException forHadoop(DaemonException failure) {
    if (failure.meansAbsent()) {
      return new FileNotFoundException(failure.getMessage());
    }
    return failure.is("exists") ? new FileAlreadyExistsException(failure.getMessage()) : failure;
  }

  /** To Hadoop, a file or folder that stands in a writer's way is not absent. */
  static IOException forWriter(DaemonException failure) {
    if (failure.is("not_a_directory")) {
      return new ParentNotDirectoryException(failure.getMessage());
    }
    return failure.is("is_a_directory") ? new FileAlreadyExistsException(failure.getMessage()) : forHadoop(failure);
  }

  private static JsonNode ask(String method, Object... params) throws IOException {
    try {
      return Connection.ask(method, params);
    } catch (DaemonException failure) {
      throw forHadoop(failure);
    }
  }

  private static FileStatus status(JsonNode entry, Path path) {
    boolean directory = !entry.path("kind").asText().equals("file");
    long size = directory ? 0 : entry.path("size").asLong();
    return new FileStatus(size, directory, 1, BLOCK_SIZE, entry.path("modified_ms").asLong(), path);
  }

  @Override
  public FileStatus getFileStatus(Path path) throws IOException {
    try {
      return status(ask("stat", "path", url(path)), absolute(path));
    } catch (DaemonException failure) {
      if (failure.meansUnknown() && Callers.includeMethod("findDeltaTableRoot")) {
        throw new StorageUnreachable(failure.getMessage());
      }
      throw failure;
    }
  }

  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    try {
      return listFrom(path, null);
    } catch (FileNotFoundException absentOrFile) {
      return new FileStatus[] {getFileStatus(path)};
    }
  }

  /** Lists a folder in name order, starting at the name {@code from} if there is one. */
  FileStatus[] listFrom(Path folder, String from) throws IOException {
    Path parent = absolute(folder);
    JsonNode entries = ask("list", "path", parent.toString(), "from", from);
    FileStatus[] statuses = new FileStatus[entries.size()];
    for (int i = 0; i < statuses.length; i++) {
      statuses[i] = status(entries.get(i), child(parent, entries.get(i).path("name").asText()));
    }
    return statuses;
  }

  /** Unlike {@code new Path(parent, name)}, this does not take a colon in the name for the end of a scheme. */
  static Path child(Path parent, String name) {
    return new Path(parent, new Path(null, null, name));
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    try {
      return new FSDataInputStream(new MirrorInput(url(path), statistics));
    } catch (DaemonException failure) {
      throw failure.is("is_a_directory") ? new FileNotFoundException(failure.getMessage()) : forHadoop(failure);
    }
  }

  @Override
  public FSDataOutputStream create(
      Path path,
      FsPermission permission,
      boolean overwrite,
      int bufferSize,
      short replication,
      long blockSize,
      Progressable progress)
      throws IOException {
    return output(path, overwrite ? "overwrite" : "new");
  }

  @Override
  public FSDataOutputStream createNonRecursive(
      Path path,
      FsPermission permission,
      EnumSet<CreateFlag> flags,
      int bufferSize,
      short replication,
      long blockSize,
      Progressable progress)
      throws IOException {
    getFileStatus(absolute(path).getParent());
    return output(path, flags.contains(CreateFlag.OVERWRITE) ? "overwrite" : "new");
  }

  @Override
  public boolean hasPathCapability(Path path, String capability) throws IOException {
    return capability.equals(CommonPathCapabilities.FS_APPEND) || super.hasPathCapability(path, capability);
  }

  @Override
  public FSDataOutputStream append(Path path, int bufferSize, Progressable progress) throws IOException {
    // The daemon would make a missing file, where Hadoop wants an error.
    getFileStatus(path);
    return output(path, "append");
  }

  private FSDataOutputStream output(Path path, String mode) throws IOException {
    try {
      MirrorOutput output = new MirrorOutput(url(path), mode);
      return new FSDataOutputStream(new BufferedOutputStream(output, WRITE_BUFFER), statistics, output.initialSize);
    } catch (DaemonException failure) {
      throw forWriter(failure);
    }
  }

  /** Never overwrites, which is what makes a Delta commit atomic. A folder as the target means "into it". */
  @Override
  public boolean rename(Path source, Path target) throws IOException {
    if (url(source).equals(url(target))) {
      return exists(source);
    }
    try {
      ask("rename", "from", url(source), "to", url(target), "overwrite", false);
      return true;
    } catch (FileNotFoundException absent) {
      return false;
    } catch (FileAlreadyExistsException taken) {
      Path inside = child(absolute(target), source.getName());
      return getFileStatus(target).isDirectory() && !exists(inside) && rename(source, inside);
    }
  }

  /** The inherited method deletes the target and then renames, which is not atomic. */
  @Override
  @SuppressWarnings("deprecation")
  protected void rename(Path source, Path target, Options.Rename... options) throws IOException {
    boolean overwrite = java.util.Arrays.asList(options).contains(Options.Rename.OVERWRITE);
    ask("rename", "from", url(source), "to", url(target), "overwrite", overwrite);
  }

  @Override
  public boolean delete(Path path, boolean recursive) throws IOException {
    try {
      ask("delete", "path", url(path), "recursive", recursive);
      return true;
    } catch (FileNotFoundException absent) {
      return false;
    }
  }

  @Override
  public boolean mkdirs(Path path, FsPermission permission) throws IOException {
    try {
      Connection.ask("mkdirs", "path", url(path));
      return true;
    } catch (DaemonException failure) {
      throw forWriter(failure);
    }
  }

  @Override
  @SuppressWarnings("deprecation")
  public long getDefaultBlockSize() {
    return BLOCK_SIZE;
  }

  /**
   * Delta takes any exception during its search for a table's root to mean "not a Delta table", so that an outage
   * would make {@code DeltaTable.isDeltaTable} false. A LinkageError is among the few things that it lets through.
   */
  private static final class StorageUnreachable extends LinkageError {
    private static final long serialVersionUID = 1L;

    StorageUnreachable(String message) {
      super(message);
    }
  }
}
