package localspark;

import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.DelegateToFileSystem;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;

/** The local disk without Unix permissions, for which Hadoop on Windows runs winutils.exe and loads hadoop.dll. */
public final class PlainLocalFileSystem extends LocalFileSystem {
  /** Hadoop makes file systems by reflection. */
  public PlainLocalFileSystem() {
    super(new Raw());
  }

  /** The same for {@code FileContext}, through which Delta commits and streams keep checkpoints. */
  public static final class Context extends DelegateToFileSystem {
    public Context(URI uri, Configuration conf) throws IOException, URISyntaxException {
      super(uri, new Raw(), conf, "file", false);
    }

    @Override
    public int getUriDefaultPort() {
      return -1;
    }

    /** Else a drive's colon is refused. */
    @Override
    public boolean isValidName(String name) {
      return true;
    }
  }

  private static final class Raw extends RawLocalFileSystem {
    Raw() {}

    @Override
    public void setPermission(Path path, FsPermission permission) {}

    @Override
    public void setOwner(Path path, String user, String group) {}

    @Override
    public FileStatus getFileStatus(Path path) throws IOException {
      File file = pathToFile(path);
      if (!file.exists()) {
        throw new FileNotFoundException("File " + path + " does not exist");
      }
      Path qualified = new Path(file.getPath()).makeQualified(getUri(), getWorkingDirectory());
      return new FileStatus(
          file.length(), file.isDirectory(), 1, getDefaultBlockSize(path), file.lastModified(), qualified);
    }

    @Override
    public FileStatus getFileLinkStatus(Path path) throws IOException {
      return getFileStatus(path);
    }

    @Override
    public FileStatus[] listStatus(Path path) throws IOException {
      FileStatus own = getFileStatus(path);
      if (!own.isDirectory()) {
        return new FileStatus[] {own};
      }
      String[] names = pathToFile(path).list();
      if (names == null) {
        throw new IOException("cannot list " + path);
      }
      List<FileStatus> found = new ArrayList<>();
      for (String name : names) {
        try {
          found.add(getFileStatus(new Path(path, new Path(null, null, name))));
        } catch (FileNotFoundException gone) {
          // It was removed since the listing.
        }
      }
      return found.toArray(new FileStatus[0]);
    }
  }
}
