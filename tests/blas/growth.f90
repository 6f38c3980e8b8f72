program growth
  double precision :: a(4, 4), x(4), y(4)
  integer :: i
  a = 1d100
  x = 1
  do i = 1, 5
    call dgemv('N', 4, 4, 1d0, a, 4, x, 1, 0d0, y, 1) ! the product
    x = y
  end do
  print *, x(1)
end program
