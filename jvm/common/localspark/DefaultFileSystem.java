package localspark;

import java.io.IOException;
import java.net.URI;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/**
 * Serves paths that have no scheme: relative ones from the default lakehouse, absolute ones from the local disk.
 *
 * <p>Hadoop completes a relative path from the working directory and an absolute one from {@link #getUri}, so the two
 * point at different places. The lakehouse is named in the authority of {@code fs.defaultFS}, by which Hadoop caches
 * instances, so that Spark sessions with different lakehouses never share one.
 */
public final class DefaultFileSystem extends FileSystem {
  private static final String SCHEME = "lakehouse";
  private static final URI LOCAL = URI.create("file:///");
  private static final AtomicBoolean NOTICED = new AtomicBoolean();
  private static final AtomicReference<String> NOTICE = new AtomicReference<>();

  private Path workingDirectory;

  /** Hadoop makes file systems by reflection. */
  public DefaultFileSystem() {}

  /** The value of {@code fs.defaultFS} for a default lakehouse, or for none. */
  static String settingFor(Lakehouse lakehouse) {
    return lakehouse == null ? LOCAL.toString() : SCHEME + "://" + lakehouse.id + "@" + lakehouse.workspaceId;
  }

  /** The ids of the lakehouse and of its workspace in a value of {@code fs.defaultFS}, or null. */
  static String[] idsIn(String setting) {
    URI uri = URI.create(setting);
    return SCHEME.equals(uri.getScheme()) ? uri.getAuthority().split("@") : null;
  }

  /** The root of the lakehouse that a value of {@code fs.defaultFS} names, or null. */
  static Path rootIn(String setting) {
    String[] ids = idsIn(setting);
    return ids == null ? null : new Path("abfss", ids[1] + "@onelake.dfs.fabric.microsoft.com", "/" + ids[0]);
  }

  /** Gives the notice about bare absolute paths once, and else null. */
  public static String takeNotice() {
    return NOTICE.getAndSet(null);
  }

  @Override
  public void initialize(URI name, Configuration conf) throws IOException {
    super.initialize(name, conf);
    setConf(conf);
    workingDirectory = rootIn(name.toString());
  }

  @Override
  public String getScheme() {
    return SCHEME;
  }

  @Override
  public URI getUri() {
    return LOCAL;
  }

  @Override
  public Path getWorkingDirectory() {
    return workingDirectory;
  }

  @Override
  public void setWorkingDirectory(Path directory) {
    workingDirectory = absolute(directory);
  }

  /** Callers come back with the paths that this class completed, which have other schemes. */
  @Override
  protected void checkPath(Path path) {}

  private Path absolute(Path path) {
    return path.makeQualified(LOCAL, workingDirectory);
  }

  private FileSystem owner(Path path) throws IOException {
    URI uri = absolute(path).toUri();
    // Spark names its own temporary files by bare paths too.
    boolean usersLocalFile =
        uri.getScheme().equals("file") && !uri.getPath().startsWith(System.getProperty("java.io.tmpdir"));
    if (usersLocalFile && !NOTICED.getAndSet(true)) {
      String shown = uri.getPath().replaceFirst("/(" + MirrorFileSystem.DELTA_LOG + "|_spark_metadata)$", "");
      NOTICE.set("Spark used the local disk for " + shown + "; on Fabric that path would need the prefix file:");
    }
    return FileSystem.get(uri, getConf());
  }

  @Override
  public Path makeQualified(Path path) {
    try {
      return owner(path).makeQualified(absolute(path));
    } catch (IOException failure) {
      throw Scala.raise(failure);
    }
  }

  @Override
  public FileStatus getFileStatus(Path path) throws IOException {
    return owner(path).getFileStatus(absolute(path));
  }

  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    return owner(path).listStatus(absolute(path));
  }

  @Override
  public FileStatus[] globStatus(Path pattern) throws IOException {
    return owner(pattern).globStatus(absolute(pattern));
  }

  @Override
  public FSDataInputStream open(Path path, int bufferSize) throws IOException {
    return owner(path).open(absolute(path), bufferSize);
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
    return owner(path).create(absolute(path), permission, overwrite, bufferSize, replication, blockSize, progress);
  }

  @Override
  public FSDataOutputStream append(Path path, int bufferSize, Progressable progress) throws IOException {
    return owner(path).append(absolute(path), bufferSize, progress);
  }

  @Override
  public boolean rename(Path source, Path target) throws IOException {
    if (owner(source).getClass() != owner(target).getClass()) {
      throw new IOException("cannot rename between a lakehouse and the local disk: " + source + " to " + target);
    }
    return owner(source).rename(absolute(source), absolute(target));
  }

  @Override
  public boolean delete(Path path, boolean recursive) throws IOException {
    return owner(path).delete(absolute(path), recursive);
  }

  @Override
  public boolean mkdirs(Path path, FsPermission permission) throws IOException {
    return owner(path).mkdirs(absolute(path), permission);
  }
}
